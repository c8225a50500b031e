"""Finding masks that are flipped, rotated or transposed against their images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mfseg.data.checks.border_fit import Fits, evidence, gain, is_convincing, strongest_run
from mfseg.data.checks.subjects import Report, Subject, is_widespread, weights_of
from mfseg.data.masks.turns import NO_TURN, TURN_NAMES, turned_layer
from mfseg.errors import InputError

CHECK = "orientation"
# Levels of `evidence`. Correct masks from seven public sets, in runs of 2 to 30, stayed under 0.6.
SUSPECTED, SETTLED, AHEAD_OF_OTHER_TURNS, IN_A_RUN = 0.7, 0.8, 0.5, 1.0
# Levels of one mask's `gain`. Of 6,380 correct masks, a handful reached the first, and none the second.
ODD_GAIN, WRONG_GAIN = 0.5, 0.65
ODD_SHARE, LEAST_ODD = 0.03, 3


def turn_batches(subjects: Sequence[Subject], fits: Fits, report: Report) -> bool:
    """Turn each batch of masks that clearly fits best when turned, and return whether there was one.

    A batch is the masks of one file format in one folder, which are likely to have been exported together.
    """
    weights = weights_of(subjects)
    formats: dict[tuple[str, int], dict[Path, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, one in enumerate(subjects):
        formats[one.path.suffix.lower(), one.exif_orientation][one.path.parent].append(index)

    def best_turn(members: list[int]) -> int | None:
        return _best_turn(fits.turned[:, members], weights[members]) if len(members) > 1 else None

    by_turn: dict[int, list[Subject]] = defaultdict(list)
    for folders in formats.values():
        usual = best_turn([index for members in folders.values() for index in members]) or NO_TURN
        for members in folders.values():
            # A folder too small to speak for itself goes with the other masks of its format.
            turn = best_turn(members) or usual
            gains = gain(fits.turned[turn - 1, members], fits.own[members])
            if turn != NO_TURN and evidence(gains, weights[members]) > -SUSPECTED:
                by_turn[turn] += [subjects[index] for index in members if turn in subjects[index].possible_turns]
    for turn, turned in by_turn.items():
        for subject in turned:
            subject.set_layers([turned_layer(layer, subject.shape, turn) for layer in subject.layers])
        report.corrected(turned, f"lie on their images' edges only after a {TURN_NAMES[turn]}, and are turned", CHECK)
    return bool(by_turn)


def check_orientation(subjects: Sequence[Subject], fits: Fits, report: Report) -> None:
    """Raise `InputError` if many masks fit better when turned. Leave out a few that fit far better."""
    weights = weights_of(subjects)
    gains = gain(fits.turned, fits.own)
    turn = max(TURN_NAMES, key=lambda turn: evidence(gains[turn - 1], weights))
    if is_convincing(gains[turn - 1], weights, SUSPECTED) and np.count_nonzero(weights) > 1:
        raise InputError(
            report.root,
            f"the masks fit their images better after a {TURN_NAMES[turn]}, such as "
            f"{report.files([subjects[index] for index in np.argsort(-gains[turn - 1])[:3]])}. If all are stored that "
            f"way, give --turn-masks {TURN_NAMES[turn]}; if they are right as they are, --skip-checks {CHECK}",
        )
    wrong = np.flatnonzero(gains.max(axis=0) >= WRONG_GAIN).tolist()
    for turn, name in TURN_NAMES.items():
        odd = gains[turn - 1] >= ODD_GAIN
        level, run = strongest_run(gains[turn - 1], weights)
        is_common = weights[odd].sum() >= max(LEAST_ODD, ODD_SHARE * weights.sum())
        is_often_wrong = is_widespread(int((gains[turn - 1] >= WRONG_GAIN).sum()), int((weights > 0).sum()))
        if is_common or is_often_wrong or (level >= IN_A_RUN and np.count_nonzero(weights[run]) >= LEAST_ODD):
            examples = [subjects[index] for index in np.argsort(-gains[turn - 1])[:3] if gains[turn - 1, index] > 0]
            raise InputError(
                report.root,
                f"some masks fit their images far better after a {name}, and others do not. Look at "
                f"{report.files(examples)}. Turn those files, or choose the others with --masks; if they are right as "
                f"they are, give --skip-checks {CHECK}",
            )
    for index in wrong:
        name = TURN_NAMES[int(gains[:, index].argmax()) + 1]
        report.leave_out(subjects[index], f"fits its image far better after a {name}", CHECK)


def _best_turn(fits: np.ndarray, weights: np.ndarray) -> int | None:
    """The turn, which may be none, that beats every other. It is None if the masks do not settle that."""
    best = int(np.argmax([evidence(gain(row, fits[0]), weights) for row in fits]))
    rivals = [gain(fits[best], row) for index, row in enumerate(fits) if index != best]
    # Where only some masks are turned, turning all of them would spoil the rest.
    is_divided = weights[gain(fits[0], fits[best]) >= ODD_GAIN].sum() > ODD_SHARE * weights.sum()
    is_ahead = all(evidence(gains, weights) >= AHEAD_OF_OTHER_TURNS for gains in rivals)
    is_settled = not best or (is_convincing(rivals[0], weights, SETTLED) and np.count_nonzero(weights) > 1)
    return best + 1 if is_ahead and is_settled and not is_divided else None
