# Train MFA-Net. Override any key on the command line: --epochs 50, --network_def#attention False

dataset_dir: null     # a folder, or a list with one for each site
output_dir: null
splits: null          # a CSV of image,group,split, or one for each site; else a seeded split that the run saves
find_copies: true     # search a given split for near-duplicates that cross it
data_options: {}      # settle an ambiguous data folder
seed: 0
device: "$'cuda' if torch.cuda.is_available() else 'cpu'"
threads: null
precision: auto
cuda_graph: true
tracking_uri: null    # without one, mlflow.db beside the run folder
experiment: mfseg
run_name: null
log_cases: false      # send MLflow the split's file names, and pictures of some validation images

# What suits the data. The run records what was chosen.

init: $@suited.start(@running.network_spec())   # a run folder or a shipped model, or null for random weights
epochs: $@suited.epochs
size: $@suited.size
colour: $@suited.colour
upright: $@suited.upright      # false: any turn of an image is as likely
mirrored: $@suited.mirrored    # false: left and right must not be swapped
synthetic_healthy: $@suited.synthetic_healthy(@init)   # true: make healthy images of the tissue beside lesions

# The recipe

batch_size: 8
accumulation_steps: 1
learning_rate: 0.003
clip_norm: 10
normalisation: unit
instances: true
network_def: {_target_: mfseg.networks.MFANet, classes: $len(@data.class_names)}
loss: {_target_: mfseg.networks.InstanceLoss, mask_margin: 0.25, most_lesions: $4 * @train::dataset.most_lesions}
optimizer: {_target_: mfseg.training.Muon, network: "@network", lr: "@learning_rate", weight_decay: 0.2}
schedule: {_target_: mfseg.training.Schedule, rate: "@learning_rate", shape: cosine, warm_up: 0.03}
average: {_target_: mfseg.training.Average, network: "@network", decay: 0.995, ramp: 300}
balanced: true   # draw small sites more often, and images with no lesion at most a third of the time
negatives:
  - {_target_: mfseg.transforms.RandHealthyd, prob: 0.35, _disabled_: $not @synthetic_healthy}
  - {_target_: mfseg.transforms.RandBlankd, prob: 0.015}
augmentation:
  - {_target_: mfseg.transforms.RandMosaicd, prob: 0.25, last_epochs: $@epochs // 10}
  - {_target_: mfseg.transforms.RandWarpd, size: "@size", flip: [$0.5 * @mirrored, $0.5 * (@mirrored and not @upright)],
     rotate: $20 if @upright or not @mirrored else 180, zoom: [0.6, 1.5], stretch: 0.4, shift: 0.12, elastic: 0.03}
  - {_target_: mfseg.transforms.RandGammad, gamma: 1.7}
  - {_target_: mfseg.transforms.RandStyled, tone: 0.12, texture: 0.6, depth: 0.25, prob: 0.8,
     _disabled_: "@colour"}
  - {_target_: mfseg.transforms.RandColourd, gain: 0.3, contrast: 0.2, saturation: 0.35, hue: 0.03, rgb_shift: 0.03,
     tint: $0.08 if @colour else 0.2, grey: $0 if @colour else 0.5}
  - {_target_: mfseg.transforms.RandSharpnessd, amount: 1, prob: 0.7}
  - {_target_: mfseg.transforms.RandNoised, std: 0.04, speckle: 0.2, shading: 0.35, prob: $0.3 if @colour else 0.6}
  - {_target_: mfseg.transforms.RandMarksd, prob: 0.3, _disabled_: "@colour"}
gentle_epochs: 0   # the last ones, with narrower augmentation
val_interval: $max(1, @epochs // 25)
val_tolerance: 0.02   # the latest epoch that scores within this of the highest is kept
thresholds: [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5]   # on a lesion's score; validation picks two
healthy_weight: 0.25                                            # what a false alarm costs there, against a missed lesion
most_missed: 0.03   # the share of altered validation images with a lesion that the thresholds may leave empty

# The wiring, alike in both bundles

imports: [$import mfseg]
bundle_root: $mfseg.training.bundle_root()
running: null      # as the config is run, mfseg puts here what it may ask about itself
folder: $mfseg.training.RunFolder(@output_dir, @dataset_dir, @running.config, @bundle_root)
data: {_target_: mfseg.training.TrainingData, _requires_: "@folder",
       dataset_dir: "@dataset_dir", splits: "@splits", seed: "@seed", options: "@data_options",
       find_copies: "@find_copies"}
suited: $mfseg.training.Suited(@data)
network: $mfseg.training.prepared(mfseg.training.with_plain_outputs(@network_def), @device, @init)
box_margin: $min(0.1, getattr(@loss, 'mask_margin', 0))   # masks may pass their boxes only as far as they were taught
history: $mfseg.training.History(@validate::evaluator, @val_tolerance)
weights: $@data.sampling_weights(@train::dataset::data) if @balanced else None
membership: null   # `mfseg experiment` gives the run's place among its others

train:
  preprocessing: $mfseg.transforms.LoadCased(@data.dataset, @size, @instances)
  dataset: {_target_: mfseg.training.CachedCases, data: $@data.train, transform: "@train::preprocessing",
            device: "@device", scratch: $@folder.path}
  normalise: $mfseg.transforms.Normalised(@normalisation)
  dataloader: $mfseg.training.ShuffledBatches(@train::dataset, @batch_size, [*@negatives, *@augmentation, @train::normalise],
                                              @seed, @gentle_epochs, @weights)
  inferer: {_target_: SimpleInferer}
  handlers:
    - {_target_: ValidationHandler, validator: "@validate::evaluator", interval: "@val_interval"}
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train::dataloader"
    network: "@network"
    inferer: "@train::inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    accumulation_steps: "@accumulation_steps"
    iteration_update: $mfseg.training.Step(@average, @clip_norm, @precision, @cuda_graph)
    train_handlers: "$[@train::dataloader, @schedule, *@train::handlers, @history, mfseg.training.Progress(@history)]"
    decollate: false

validate:
  preprocessing: "@train::preprocessing"
  dataset: {_target_: mfseg.training.CachedCases, data: $@data.val, transform: "@validate::preprocessing",
            device: "@device", scratch: $@folder.path, keep: [digest, placement, truth]}
  postprocessing: $mfseg.transforms.Outlined(min(@thresholds), @box_margin, min(@thresholds))
  key_metric:
    score: $mfseg.training.ValidationScore(@thresholds, @healthy_weight, @data.sites_of(@validate::dataset::data))
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: $mfseg.training.OrderedBatches(@validate::dataset, @batch_size, @train::normalise)
    network: $@average.network
    postprocessing: "@validate::postprocessing"
    key_val_metric: "@validate::key_metric"
    decollate: false

session:
  _target_: mfseg.training.Session
  trainer: "@train::trainer"
  history: "@history"
  data: "@data"
  folder: "@folder"
  tracker: $mfseg.training.Tracker(@folder.path.parent, @tracking_uri, @experiment, @run_name, @membership)
  train_cases: "@train::dataset"
  val_cases: "@validate::dataset"
  size: "@size"
  normalisation: "@normalisation"
  box_margin: "@box_margin"
  network_spec: $@running.network_spec()
  chosen: $@running.chosen()
  logged_settings: $@running.logged_settings()
  init: "@init"
  log_cases: "@log_cases"
  calibration:
    _target_: mfseg.training.Calibration
    validation: "@validate::key_metric::score"
    train_cases: "@train::dataset"
    val_cases: "@validate::dataset"
    augmentation: "@augmentation"
    normalise: "@train::normalise"
    outline: "@validate::postprocessing"
    most_missed: "@most_missed"
    weights: "@weights"

initialize: ["$mfseg.training.start('train', @threads, @seed)"]
run: [$@session.run()]
training: "@run"
