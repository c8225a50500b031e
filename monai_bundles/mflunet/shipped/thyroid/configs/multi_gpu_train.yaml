# Train in several processes, each with batches of batch_size. Lay it over train.yaml, and any recipe:
# torchrun --nproc-per-node 2 -m monai.bundle run training --config_file "['train.yaml', 'multi_gpu_train.yaml']"

device: $mfseg.training.local_device()
cuda_graph: false   # a replayed step would leave out the exchange of gradients
train::trainer::network:
  _target_: torch.nn.parallel.DistributedDataParallel
  module: "@network"
  find_unused_parameters: false   # a network with weights that the loss never reaches needs true
validate::evaluator::val_handlers: [{_target_: mfseg.training.SharedStatistics}]
initialize: ["$mfseg.training.start('train', @threads, @seed)", $mfseg.training.join_ranks(@device)]
