# Score a model, with torch. `mfseg evaluate` gives the same figures, faster.

dataset_dir: null           # a folder, or a list with one for each site
output_dir: null
model_dir: "@bundle_root"   # a run folder
splits: null                # score this CSV's test rows; without one, the images that the model has not seen
data_options: {}
tolerance_px: 2.0           # for surface Dice
tolerance_mm: 1.0
pictures: true              # false keeps the images out of report.html
device: "$'cuda' if torch.cuda.is_available() else 'cpu'"
threads: null

imports: [$import mfseg]
bundle_root: $mfseg.training.bundle_root()
model: $mfseg.training.TrainedModel(@model_dir)
network_def: $@model.build()
network: $mfseg.training.prepared(@model.fill(@network_def), @device).eval()
evaluation:
  _target_: mfseg.evaluating.Evaluation
  data: $mfseg.training.paths_setting('dataset_dir', @dataset_dir)
  splits: $@splits and mfseg.training.paths_setting('splits', @splits)
  out: $mfseg.training.path_setting('output_dir', @output_dir)
  options: "@data_options"
  record: $@model.record
  model: $mfseg.training.path_setting('model_dir', @model_dir)
  tolerance: {_target_: mfseg.metrics.Tolerance, px: "@tolerance_px", mm: "@tolerance_mm"}
  pictures: "@pictures"
preprocessing:
  _target_: Compose
  transforms:
    - $mfseg.transforms.LoadCased(@evaluation.dataset, @model.record.size)
    - $mfseg.training.as_batch
    - $mfseg.transforms.Normalised(@model.record.normalisation)
dataset: {_target_: Dataset, data: "$[{'case': case} for case in @evaluation.cases]", transform: "@preprocessing"}
handlers: [$mfseg.training.ScoreWriter(@evaluation)]
inferer: {_target_: SimpleInferer}
postprocessing: $mfseg.transforms.Outlined(*@model.record.decoding)
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: {_target_: torch.utils.data.DataLoader, dataset: "@dataset", batch_size: null, collate_fn: $dict}
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
  decollate: false

initialize: ["$mfseg.training.start('evaluate', @threads)"]
run: [$@evaluator.run()]
evaluating: "@run"
