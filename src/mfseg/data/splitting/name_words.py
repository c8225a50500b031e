"""The words in file and folder names, and which of them cannot stand for a patient."""

import re

from mfseg.data.file_names import fold, part_named, says_image, says_mask

_DATE = (
    r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d(?:[-_ t]?\d\d[-_.:]?\d\d[-_.:]?\d\d)?|\d\d[-.]\d\d[-.]20\d\d"
)
_CHUNK = re.compile(rf"(?P<date>(?<!\d)(?:{_DATE})(?!\d))|\d+(?:\.\d+){{3,}}|[^\W_]+")
_RUN = re.compile(r"\d+|\D+")
_HASH = re.compile(r"(?=.*\d[a-f])[0-9a-f]{8,}")
_MOST_RUNS = 4

# What is shown, and how it was taken or prepared. Many patients share each of these.
_CATEGORY = re.compile(
    r"benign|malignant|normal|abnormal|healthy|control|pos(itive)?|neg(ative)?|yes|no|none|other|unknown|cancer|(no)?tumou?r"
    r"|lesion|mass|nodule|polyp|cyst(ic)?|solid|ulcer|wound|nev(us|i)|naevus|mel|nv|bcc|scc|akiec|bkl|df|vasc|pituitary"
    r"|covid|pneumonia|mild|moderate|severe|low|high|small|medium|large|\w{3,}(oma|itis|osis|plasia|plastic)s?"
    r"|breast|thyroid|skin|colon|lung|liver|kidney|brain|prostate|stomach|bladder|ovary|uterus|cervix|pancreas"
    r"|us|ultrasound|ct|mri?|xray|oct|doppler|bmode|wli|nbi|dermoscopy|dataset|all|new|old|processed|resized"
    r"|jpe?g|png|tiff?|bmp|dicom|dcm"
)
# One patient is seen in several of these ways.
_VIEW = re.compile(
    r"left|right|l|r|cc|mlo|ap|pa|lat(eral)?|long(itudinal)?|trans(verse)?|axial|sag(ittal)?|coronal|od|os|ed|es"
    r"|front|back|side|pre|post|before|after|baseline|followup"
)
# A number after one of these counts sets of many patients.
_BATCH = re.compile(
    r"batch|fold|split|part|set|site|cent(er|re)|hospital|scanner|class|category|grade|stage|type|birads|tirads|year|rater"
)
# A number after one of these counts the pictures of one patient.
_COUNTER = re.compile(r"frame|slice|view|tile|patch|crop|visit|session|ses|day|week|channel|ch")

# Starts a word that tells pictures apart without naming a patient, such as a date.
NO_ID = "@"


def words_in(text: str) -> list[str]:
    """Split a name into words and numbers. A hash, a DICOM UID or a date stays whole, and a date starts with `NO_ID`.

    One or two letters before a number are a code with it, as in `A12`, unless they are the `p` or `pt` of a patient.
    """
    words = []
    for found in _CHUNK.finditer(fold(text)):
        chunk = found[0]
        runs = [run.lstrip("0") or "0" for run in _RUN.findall(chunk)]
        if found["date"]:
            words.append(NO_ID + chunk)
        elif len(runs) > _MOST_RUNS or _HASH.fullmatch(chunk):
            words.append(chunk)
        elif len(runs) > 1 and runs[0].isalpha() and len(runs[0]) < 3 and runs[0] not in ("p", "pt", "id", "no", "nr"):
            words += [runs[0] + runs[1], *runs[2:]]
        else:
            words += runs
    return words


def is_role(word: str) -> bool:
    """Whether the word says what a file or folder is for, as `images` and `train` do."""
    return says_image((word,)) or says_mask((word,)) or part_named(word) is not None


def is_category(word: str) -> bool:
    return _CATEGORY.fullmatch(word) is not None


def is_view(word: str) -> bool:
    return _VIEW.fullmatch(word) is not None


def counts_batches(word: str) -> bool:
    return _BATCH.fullmatch(word) is not None


def counts_pictures(word: str) -> bool:
    return _COUNTER.fullmatch(word) is not None
