"""Run a training config, and print the time and validation Dice after each epoch, until told to stop.

The one argument is JSON: `config`, its `settings`, and any of `epochs`, `dice` and `seconds` to stop at.
"""

import json
import math
import sys
import time

STARTED = time.perf_counter()


def main(
    config: str, settings: dict, epochs: float = math.inf, dice: float = math.inf, seconds: float = math.inf
) -> None:
    from ignite.engine import Events
    from monai.bundle import ConfigWorkflow

    from mfseg.training.process_settings import freed_memory_kept

    # Peers get this too.
    workflow = ConfigWorkflow(config, workflow_type="train", **settings)
    workflow.initialize()

    def report(trainer) -> None:
        elapsed, score = time.perf_counter() - STARTED, workflow.evaluator.state.metrics["dice_mean"]
        print(f"epoch {elapsed} {score}", flush=True)
        if trainer.state.epoch >= epochs or score >= dice or elapsed >= seconds:
            sys.exit()

    workflow.trainer.add_event_handler(Events.EPOCH_COMPLETED, report)
    with freed_memory_kept():
        workflow.run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
