# The MFLUnet paper's recipe, to lay over train.yaml: --config_file "['train.yaml', 'paper.yaml']"
# The paper names its augmentations but gives no ranges, nor the patience of its plateau.

init: null
epochs: 300
size: 256
learning_rate: 0.001
normalisation: standard
network_def::variant: paper
loss:
  _target_: mfseg.networks.DeepSupervision
  losses: [{_target_: mfseg.networks.SigmoidDiceCELoss, dice_on_empty: true}]
  enlarge: true
optimizer: {_target_: mfseg.training.adamw, network: "@network", lr: "@learning_rate", weight_decay: 0.01, decay_all: true}
schedule: {_target_: mfseg.training.Plateau, rate: "@learning_rate", history: "@history", halve_after: 15, stop_after: 50}
average::decay: 0
balanced: false
negatives: []
augmentation:
  - {_target_: mfseg.transforms.RandWarpd, size: "@size", rotate: 30, zoom: [0.8, 1.2], elastic: 0.03}
  - {_target_: mfseg.transforms.RandGammad, gamma: 1.4, prob: 0.5}
  - {_target_: mfseg.transforms.RandColourd, brightness: 0.15, contrast: 0.2, saturation: 0.2, hue: 0.03,
     rgb_shift: 0.05, prob: 0.5}
  - {_target_: mfseg.transforms.RandNoised, std: 0.04, prob: 0.5}
gentle_epochs: 0
val_interval: 1
val_tolerance: 0
thresholds: [0.5]
