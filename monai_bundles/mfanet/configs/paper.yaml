# The MFA-Net paper's recipe, to lay over train.yaml: --config_file "['train.yaml', 'paper.yaml']"

init: null
epochs: 300
size: 256
batch_size: 32
accumulation_steps: 2
learning_rate: 0.001
normalisation: unit
loss::mask_margin: 0
optimizer: {_target_: mfseg.training.adamw, network: "@network", lr: "@learning_rate", weight_decay: 0.0005,
            betas: [0.937, 0.999]}
schedule::shape: linear
schedule::warm_up: $max(100, 3 * len(@train::dataloader))
average::decay: 0.9999
average::ramp: 2000
balanced: false
negatives: []
augmentation:
  - {_target_: mfseg.transforms.RandMosaicd, last_epochs: 10, fill: 0.447}
  - {_target_: mfseg.transforms.RandWarpd, size: "@size", flip: [0.5, 0], zoom: [0.5, 1.5], shift: 0.1, fill: 0.447}
  - {_target_: mfseg.transforms.RandColourd, hue: 0.015, saturation: 0.7, gain: 0.4}
val_interval: 1
val_tolerance: 0
thresholds: [0.25]
