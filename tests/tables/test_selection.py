import numpy as np
import pandas as pd
import pytest

from posterity._errors import PosterityError
from posterity._io.tables import select_rows

FRAME = pd.DataFrame(
    {
        "age": [7, 90, 365, np.nan],
        "sold on": pd.to_datetime(["2023-05-01", "2024-01-31", None, "2025-01-01"]),
        "balance": ["< 0 DM", "none", "none", None],
        "a<b": [True, False, True, False],
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age>=90", [1, 2]),
        (" AGE < 90 ", [0]),
        ("age!=7", [1, 2]),
        ("age>-1e3", [0, 1, 2]),
        ("sold on<=2024-01-31", [0, 1]),
        ("balance==< 0 DM", [0]),
        ("balance != 'None'", [0]),
        ("a<b == true", [0, 2]),
    ],
)
def test_a_comparison_selects_its_rows_and_never_an_empty_cell(condition, rows):
    assert np.flatnonzero(select_rows(FRAME, condition)).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age", "not a comparison"),
        ("agee>1", "Did you mean 'age'"),
        ("age>45*2", "not a clear number"),
        ("age>1 and age<9", "not a clear number"),
        ("sold on>01/02/2024", "not a clear date"),
        ("balance>none", "== or !="),
        ("balance==rich", "never 'rich'"),
    ],
)
def test_anything_else_is_refused_and_not_evaluated(condition, message):
    with pytest.raises(PosterityError, match=message):
        select_rows(FRAME, condition)
