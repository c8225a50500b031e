"""The progress bar."""

import sys
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from mfseg.training.distributed import is_leader
from mfseg.training.history import History

FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


class Progress:
    """One bar for the whole training, with the time left. In a log file it is drawn twice a minute."""

    def __init__(self, history: History) -> None:
        self.history, self._bar = history, tqdm(disable=True)

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._show_scores)
        trainer.add_event_handler(Events.COMPLETED, lambda: self._bar.close())
        trainer.add_event_handler(Events.EXCEPTION_RAISED, self._make_way)

    def _make_way(self, trainer: Engine, error: BaseException) -> None:
        """Close the bar, so that the error's message gets a line of its own."""
        self._bar.close()
        raise error

    def _open(self, trainer: Any) -> None:
        steps, pause = trainer.state.max_epochs * trainer.state.epoch_length, 0.2 if sys.stderr.isatty() else 30
        self._bar = tqdm(
            desc="training",
            total=steps,
            initial=trainer.state.iteration,
            bar_format=FORMAT,
            smoothing=0,
            mininterval=pause,
            maxinterval=pause,
            disable=not is_leader(),
        )

    def _advance(self, trainer: Any) -> None:
        self._bar.set_description_str(f"epoch {trainer.state.epoch}/{trainer.state.max_epochs}", refresh=False)
        self._bar.update()

    def _show_scores(self) -> None:
        text = f"loss {self.history.rows[-1]['train_loss']:.3f}"
        if "val_dice_mean" in self.history.best:
            text += f", validation Dice of the best epoch {self.history.best['val_dice_mean']:.3f}"
        self._bar.set_postfix_str(text, refresh=False)
