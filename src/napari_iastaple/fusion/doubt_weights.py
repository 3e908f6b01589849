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
        bias=-2.7,
        weights={
            "dropped wall": 0.33,
            "stray membrane": 1.57,
            "agreeing outlines": -2.02,
            "tiny outlines": 5.92,
            "larger": 1.92,
            "smaller": 1.34,
            "sides": 0.4,
            "open rim": 6.14,
        },
    ),
    false_wall=Logistic(
        bias=-0.06,
        weights={
            "verdict": -1.65,
            "membrane": -0.56,
            "agreeing outlines": -1.53,
            "joining outlines": -0.61,
            "smaller": 0.77,
            "contact": 0.06,
        },
    ),
)
OF_OTHERS = Odds(
    wrong_cell=Logistic(
        bias=-2.3,
        weights={
            "dropped wall": 0.0,
            "stray membrane": 1.44,
            "agreeing outlines": -2.1,
            "tiny outlines": 4.54,
            "larger": 0.58,
            "smaller": -0.19,
            "sides": 0.12,
            "open rim": 5.69,
        },
    ),
    false_wall=Logistic(
        bias=0.41,
        weights={
            "verdict": 0.0,
            "membrane": -4.83,
            "agreeing outlines": -0.89,
            "joining outlines": 3.55,
            "smaller": 0.8,
            "contact": 2.03,
        },
    ),
)
