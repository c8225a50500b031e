"""Running the checks of a data set's masks, in order."""

from collections.abc import Collection, Sequence
from pathlib import Path

from mfseg.data.checks import hollow_masks, inversion, orientation, pairing, versions
from mfseg.data.checks.border_fit import Fits
from mfseg.data.checks.subjects import Report, Subject
from mfseg.data.problems import Problem
from mfseg.errors import MfsegError

CHECKS = (versions.CHECK, hollow_masks.CHECK, inversion.CHECK, orientation.CHECK, pairing.CHECK)


def checks_to_run(skipped: str | None) -> set[str]:
    """The names of the checks that remain after `--skip-checks`."""
    names = {name.strip() for name in (skipped or "").split(",")} - {""}
    if not names <= {*CHECKS, "all"}:
        raise MfsegError(f"--skip-checks is {skipped!r}; it must be all, or some of {','.join(CHECKS)}")
    return set() if "all" in names else set(CHECKS) - names


def check_masks(
    root: Path, subjects: Sequence[Subject], checks: Collection[str], values_are_given: bool, turn_is_given: bool
) -> list[Problem]:
    """Correct the `subjects` whose fault the files settle, and mark those that are to be left out.

    They must be in the order of their names' numbers. Raises `InputError` for a doubt about many of them.
    """
    report = Report(root)

    def remaining() -> list[Subject]:
        return [one for one in subjects if not one.is_left_out]

    def measured(tested: Sequence[Subject]) -> Fits:
        pictures, masks = [one.picture for one in tested], [one.mask for one in tested]
        return Fits.of(pictures, masks, [one.possible_turns for one in tested])

    if versions.CHECK in checks:
        versions.check_versions(subjects, report)
    if hollow_masks.CHECK in checks:
        hollow_masks.fill_hollow_masks(remaining(), report)
    if inversion.CHECK in checks:
        inversion.check_inversion(remaining(), report, values_are_given)
    if (tested := remaining()) and (orientation.CHECK in checks or pairing.CHECK in checks):
        fits = measured(tested)
        if orientation.CHECK in checks and not turn_is_given and orientation.turn_batches(tested, fits, report):
            fits = measured(tested)
        if pairing.CHECK in checks:
            pairing.check_pairing(tested, fits, report)
        if orientation.CHECK in checks:
            orientation.check_orientation(tested, fits, report)
    return report.problems
