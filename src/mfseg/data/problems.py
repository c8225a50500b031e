"""What is wrong with a data set, short of making it unusable."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    kind: str
    file: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"
