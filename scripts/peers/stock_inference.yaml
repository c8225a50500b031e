# A MONAI inference bundle as the model zoo writes them, for photographs in RGB. On two cores, loader workers and
# channels-last both made it slower.
imports: [$import glob]
dataset_dir: null
output_dir: null
weights: null
network: {_target_: peers.stock.stock_unet}
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: LoadImaged, keys: image, reader: PILReader, ensure_channel_first: true}
    - {_target_: Resized, keys: image, spatial_size: [256, 256], mode: bilinear}
    - {_target_: ScaleIntensityd, keys: image}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: Invertd, keys: pred, transform: "@preprocessing", orig_keys: image, nearest_interp: false}
    - {_target_: AsDiscreted, keys: pred, threshold: 0}
    - {_target_: SaveImaged, keys: pred, output_dir: "@output_dir", output_ext: .png, output_dtype: uint8, scale: 255,
       separate_folder: false, print_log: false}
dataset: {_target_: Dataset, data: "$[{'image': file} for file in sorted(glob.glob(@dataset_dir + '/*'))]",
          transform: "@preprocessing"}
evaluator:
  _target_: SupervisedEvaluator
  device: cpu
  val_data_loader: {_target_: DataLoader, dataset: "@dataset", batch_size: 4}
  network: "@network"
  postprocessing: "@postprocessing"
  val_handlers: [{_target_: CheckpointLoader, load_path: "@weights", load_dict: {model: "@network"}}]
run: [$@evaluator.run()]
