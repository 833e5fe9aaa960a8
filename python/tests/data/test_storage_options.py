"""Storage options that Polars takes only as numbers."""

import pytest

import polars_nccl as pn
from polars_nccl._base.storage import Storage

STORE = {
    "aws_endpoint_url": "http://127.0.0.1:9",
    "aws_access_key_id": "dummy",
    "aws_secret_access_key": "dummy",
    "aws_region": "us-east-1",
}


@pytest.mark.parametrize("name", ["max_retries", "retry_timeout_ms", "retry_base_multiplier"])
def test_a_word_in_place_of_a_number_is_named(name):
    with pytest.raises(pn.InputError, match=f"{name} must be a number"):
        Storage(STORE | {name: "many"}).for_polars("s3://bucket/archive")
