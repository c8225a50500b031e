# Outline and measure every image in a folder, with torch. `mfseg predict` gives the same results, faster.

dataset_dir: null
output_dir: null
model_dir: "@bundle_root"   # a run folder
device: "$'cuda' if torch.cuda.is_available() else 'cpu'"
threads: null

imports: [$import mfseg]
bundle_root: $mfseg.training.bundle_root()
model: $mfseg.training.TrainedModel(@model_dir)
network_def: $@model.build()
network: $mfseg.training.prepared(@model.fill(@network_def), @device).eval()
preprocessing:
  _target_: Compose
  transforms:
    - $mfseg.transforms.LoadFramed(@model.record.size)
    - $mfseg.training.as_batch
    - $mfseg.transforms.Normalised(@model.record.normalisation)
dataset: {_target_: mfseg.training.Frames, dataset_dir: "@dataset_dir", output_dir: "@output_dir",
          transform: "@preprocessing"}
handlers: ["$mfseg.training.PredictionWriter(@dataset, @model.record)"]
inferer: {_target_: SimpleInferer}
postprocessing: $mfseg.transforms.Outlined(*@model.record.decoding)
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataset"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
  decollate: false

initialize: ["$mfseg.training.start('inference', @threads)"]
run: [$@evaluator.run()]
inference: "@run"
