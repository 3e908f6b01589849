"""How much each clue says, as fitted and printed by `benchmarks/fit_doubt.py`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Logistic:
    bias: float
    weights: dict[str, float]


@dataclass(frozen=True)
class Odds:
    wrong_cell: Logistic
    """That a cell is wrong although none of its walls is false."""
    false_wall: Logistic


OF_PLUS = Odds(
    wrong_cell=Logistic(
        bias=-2.95,
        weights={
            "dropped wall": 0.3,
            "stray membrane": 2.23,
            "agreeing outlines": -1.95,
            "tiny outlines": 5.97,
            "larger": 1.51,
            "smaller": 1.36,
            "sides": 0.56,
            "open rim": 1.06,
        },
    ),
    false_wall=Logistic(
        bias=1.29,
        weights={
            "verdict": -1.7,
            "membrane": -0.75,
            "agreeing outlines": -1.53,
            "joining outlines": 0.0,
            "smaller": 0.27,
            "contact": 0.01,
        },
    ),
)
OF_OTHERS = Odds(
    wrong_cell=Logistic(
        bias=-2.47,
        weights={
            "dropped wall": 0.0,
            "stray membrane": 1.59,
            "agreeing outlines": -2.0,
            "tiny outlines": 4.49,
            "larger": 0.65,
            "smaller": -0.17,
            "sides": 0.08,
            "open rim": 5.53,
        },
    ),
    false_wall=Logistic(
        bias=0.49,
        weights={
            "verdict": 0.0,
            "membrane": -4.77,
            "agreeing outlines": -0.94,
            "joining outlines": 3.58,
            "smaller": 0.77,
            "contact": 2.08,
        },
    ),
)
