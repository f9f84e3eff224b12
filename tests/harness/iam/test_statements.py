import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel_harness.aws.iam.statements import Access, applies

S3 = "arn:aws:s3:::"
READ = Access("s3:GetObject", f"{S3}data/raw/a[1].csv", context={"aws:securetransport": "true"})


def statement(**keys):
    written = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"} | keys
    return {key: value for key, value in written.items() if value is not None}


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        ({"Action": "S3:get*"}, True),
        ({"Action": ["s3:PutObject", "s3:GetObjectAcl"]}, False),
        ({"Action": None, "NotAction": "iam:*"}, True),
        ({"Action": None, "NotAction": "s3:*"}, False),
        ({"Resource": f"{S3}data/ra?/*"}, True),
        ({"Resource": f"{S3}data/raw/a[1].csv"}, True),
        ({"Resource": f"{S3}data"}, False),
        ({"Resource": f"{S3}Data/*"}, False),
        ({"Resource": None, "NotResource": f"{S3}data/*"}, False),
        ({"Resource": S3 + "data/${aws:username}/*"}, None),
        ({"Resource": S3 + "other/${aws:username}/*"}, False),
        ({"Condition": {"Bool": {"aws:SecureTransport": True}}}, True),
        ({"Condition": {"Bool": {"aws:SecureTransport": "false"}}}, False),
        ({"Condition": {"StringNotLike": {"aws:SecureTransport": "t*"}}}, False),
        ({"Condition": {"StringEquals": {"aws:SourceVpc": "vpc-1"}}}, None),
        ({"Condition": {"NumericLessThan": {"aws:SecureTransport": 1}}}, None),
        ({"Resource": f"{S3}other/*", "Condition": {"Null": {"aws:SourceVpc": True}}}, False),
    ],
)
def test_a_statement_applies_or_does_not_or_cannot_be_told(keys, answer):
    assert applies(statement(**keys), READ) is answer


@given(st.text("ab/*?", max_size=5), st.text("ab/", max_size=3), st.text("ab/", max_size=3))
def test_a_sure_answer_on_a_prefix_holds_for_every_key_under_it(pattern, prefix, rest):
    whole = Access("s3:GetObject", f"{S3}data/{prefix}", is_prefix=True)
    one_key = Access("s3:GetObject", f"{S3}data/{prefix}{rest}")
    allow = statement(Resource=f"{S3}data/{pattern}")
    deny = allow | {"Effect": "Deny"}
    if applies(allow, whole) is False:
        assert applies(allow, one_key) is False
    assert applies(deny, whole) in (None, applies(deny, one_key))
