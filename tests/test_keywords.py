"""Keywords as people pass them from Python."""

import numpy as np
import pandas as pd
import pytest

from codep_cli import Stream, UsageError, detect, feature_distance, inspect, matrix, pairwise
from tests.search.cases import made_up

FRAME = pd.DataFrame(made_up("factors", 6, 40, seed=0).T)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"target": 0}, {"target": "0"}),
        ({"target": np.array([1, 2])}, {"target": ["1", "2"]}),
        ({"columns": FRAME.columns[:4]}, {"columns": "0,1,2,3"}),
        ({"exclude": 0}, {"exclude": "0"}),
        ({"tau": "0.5", "top_k": np.int64(3)}, {"tau": 0.5, "top_k": 3}),
        ({"pattern": np.array([2, 2]), "signed": np.True_}, {"pattern": "2,2", "signed": True}),
        ({"memory": 4e9}, {}),
        (
            {"groups": {0: np.nan, 1: np.nan, 2: None, 3: pd.NA, 4: "x", 5: "x"}},
            {"groups": {"4": "x", "5": "x"}},
        ),
    ],
    ids=str,
)
def test_a_value_of_another_type_means_what_it_says(given, meant):
    assert detect(FRAME, **given).results.equals(detect(FRAME, **meant).results)


@pytest.mark.parametrize(
    ("function", "keyword", "value"),
    [
        (detect, "signed", 2),
        (detect, "tau", True),
        (detect, "top_k", 2.5),
        (detect, "memory", float("nan")),
        (matrix, "long", "perhaps"),
        (pairwise, "permutations", True),
        (feature_distance, "neighbours", "many"),
        (inspect, "skip_rows", [1]),
        (Stream, "window", "long"),
    ],
)
def test_a_value_that_means_nothing_is_refused_by_name(function, keyword, value):
    with pytest.raises(UsageError, match=keyword):
        function(FRAME, **{keyword: value})
