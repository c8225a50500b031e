# A MONAI training bundle as the model zoo writes them, on images/ and masks/ folders of PNG files.
imports: [$import glob]
dataset_dir: null
device: cpu
epochs: null
seed: 0
workers: 0
network: {_target_: peers.stock.stock_unet}
keys: [image, label]
files: "$lambda part: [{'image': file, 'label': file.replace('images', 'masks')} for file in sorted(glob.glob(@dataset_dir + f'/{part}/images/*'))]"
loading:
  - {_target_: LoadImaged, keys: "@keys", reader: PILReader, ensure_channel_first: true}
  - {_target_: Resized, keys: "@keys", spatial_size: [256, 256], mode: [area, nearest-exact]}
  - {_target_: ScaleIntensityd, keys: image}
augmentation:
  - {_target_: RandFlipd, keys: "@keys", prob: 0.5, spatial_axis: 0}
  - {_target_: RandAffined, keys: "@keys", prob: 1, rotate_range: 0.26, scale_range: [0.3, 0.3], translate_range: [25, 25],
     mode: [bilinear, nearest], padding_mode: zeros, spatial_size: [256, 256], cache_grid: true}
  - {_target_: RandAdjustContrastd, keys: image, prob: 1, gamma: [0.67, 1.5]}
  - {_target_: RandScaleIntensityd, keys: image, prob: 1, factors: 0.2}
  - {_target_: RandGaussianSmoothd, keys: image, prob: 0.25}
  - {_target_: RandGaussianNoised, keys: image, prob: 0.5, std: 0.03}
layout: $torch.contiguous_format if @device == 'cpu' else torch.channels_last   # on a CPU, the faster for this network
optimizer: $torch.optim.AdamW(@network.to(@device, memory_format=@layout).parameters(), 0.001, fused=True)
train:
  dataset: {_target_: CacheDataset, data: $@files('train'), num_workers: null, progress: false,
            transform: {_target_: Compose, transforms: $@loading + @augmentation}}
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: {_target_: DataLoader, dataset: "@train::dataset", batch_size: 8, shuffle: true,
                        num_workers: "@workers", persistent_workers: $@workers > 0, pin_memory: $@device != 'cpu'}
    network: "@network"
    optimizer: "@optimizer"
    loss_function: {_target_: DiceCELoss, sigmoid: true}
    amp: $@device != 'cpu'
    decollate: false
    train_handlers:
      - {_target_: LrScheduleHandler, print_lr: false,
         lr_scheduler: "$torch.optim.lr_scheduler.CosineAnnealingLR(@optimizer, @epochs)"}
      - {_target_: ValidationHandler, validator: "@validate::evaluator", interval: 1}
validate:
  dataset: {_target_: CacheDataset, data: $@files('val'), num_workers: null, progress: false,
            transform: {_target_: Compose, transforms: "@loading"}}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: {_target_: DataLoader, dataset: "@validate::dataset", batch_size: 8}
    network: "@network"
    postprocessing: {_target_: AsDiscreted, keys: pred, threshold: 0}
    key_val_metric: {dice_mean: {_target_: MeanDice, output_transform: "$monai.handlers.from_engine(['pred', 'label'])"}}
    amp: $@device != 'cpu'
initialize: [$monai.utils.set_determinism(@seed), "$setattr(torch.backends.cudnn, 'deterministic', False)",
             "$setattr(torch.backends.cudnn, 'benchmark', True)"]
run: [$@train::trainer.run()]
