# The written facts of the model cards. ship.py measures the rest.

data_sets:   # by folder name
  busi:
    name: BUSI
    content: breast ultrasound, with benign, malignant and healthy scans
    copy: saved as JPEG
    credit: Al-Dhabyani, Gomaa, Khaled and Fahmy, Data in Brief 28 (2020). Copies of one scan were kept in one split with
      the list of Pawłowska, Karwat and Żołek, Data in Brief 48 (2023), CC BY 4.0
    terms: published for research, with citation; no licence text found
  bus_uclm:
    name: BUS-UCLM
    content: breast ultrasound of 37 patients, with lesions and healthy scans
    copy: shrunk to at most 640 pixels, saved as JPEG, and without one patient whose masks do not fit
    credit: Vallez et al., Scientific Data 12, 242 (2025)
    terms: given both as CC BY 4.0 and as CC BY-NC, so treat it as non-commercial
  ddti:
    name: DDTI
    content: thyroid ultrasound, every scan with a nodule
    copy: saved as JPEG
    credit: Pedraza et al., SPIE 9287 (2015)
    terms: open access, with citation; no licence text found
  isic2016:
    name: ISIC 2016
    content: dermoscopy
    copy: 200 of the 900 training images, shrunk to at most 640 pixels
    credit: Gutman et al., arXiv 1605.01397
    terms: CC0
  isic2017:
    name: ISIC 2017
    content: dermoscopy
    copy: 2,554 of the 2,750 images, at 256 x 192
    credit: Codella et al., arXiv 1710.05006
    terms: published for research, with citation; the licence text was not at hand
  kvasir_seg:
    name: Kvasir-SEG
    content: polyps in colonoscopy
    copy: shrunk to at most 416 pixels
    credit: Jha et al., MMM 2020
    terms: research and education only
  cvc_clinicdb:
    name: CVC-ClinicDB
    content: polyps, in frames from a few colonoscopy videos
    copy: saved as JPEG
    credit: Bernal et al., Computerized Medical Imaging and Graphics 43 (2015)
    terms: research and education only
  dsb2018:
    name: DSB 2018
    content: nuclei in microscopy (BBBC038)
    copy: saved as JPEG
    credit: Caicedo et al., Nature Methods 16 (2019)
    terms: CC0

# `data` is trained on and its test rows are scored; all of `unseen` is scored. `modalities` are DICOM codes.
models:
  mflunet-breast:
    task: breast lesions in ultrasound
    data: [busi, bus_uclm]
    modalities: [US]
    failures:
      - Its thresholds are set to miss few lesions at another hospital, so it outlines something on most healthy scans. It
        cannot tell you whether there is a lesion.
      - Its breast scans came from two hospitals, and it has not been scored on a third's.
  mflunet-thyroid:
    task: thyroid nodules in ultrasound
    data: [ddti]
    modalities: [US]
    failures:
      - &no_healthy_thyroid It has seen no healthy thyroid, so expect it to outline something on one.
      - &one_thyroid_set It has not been scored on scans from outside DDTI.
  mfanet-thyroid:
    task: thyroid nodules in ultrasound
    data: [ddti]
    modalities: [US]
    failures:
      - It does much worse on nodules under 2% of the image, with a mean Dice of 0.60.
      - *no_healthy_thyroid
      - *one_thyroid_set
  mflunet-skin:
    task: skin lesions in dermoscopy
    data: [isic2016, isic2017]
    modalities: [DMS, XC]
    failures:
      - Every image that it learnt from holds a lesion, so expect it to outline something on clear skin.
      - Both of its data sets come from one archive, and most of their images were only 256 x 192.
  mflunet-polyp:
    task: polyps in colonoscopy
    data: [kvasir_seg]
    unseen: [cvc_clinicdb]
    modalities: [ES]
    failures:
      - It does much worse on polyps under 2% of the image, with a mean Dice of 0.68 on CVC-ClinicDB.
      - CVC-ClinicDB was not trained on, but was used to compare recipes, so its score may flatter.
      - Every frame that it learnt from holds a polyp, so expect false alarms along a healthy colon.
  mflunet-nuclei:
    task: nuclei in microscopy
    data: [dsb2018]
    modalities: [GM, SM]
    failures:
      - Nuclei that touch come out as one, so it is no way to count them.
  mflunet-general:
    task: a starting point for training
    data: [busi, bus_uclm, ddti, isic2016, isic2017, kvasir_seg, dsb2018]
    training_rows_only: true   # so that each set's validation rows can still choose a model that starts from it
    modalities: []
    failures: &only_a_start
      - It is meant to be trained further. On each kind of image it does worse than the model made for that kind.
  mflunet-general-fast:
    task: a starting point for the fast variant
    data: [busi, ddti, isic2016, dsb2018]
    training_rows_only: true
    modalities: []
    failures: *only_a_start
