import pytest

from support import STREAMING_MODEL


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--wyoming", "10300"], "tcp://HOST:PORT"),
        (["--wyoming", "unix://"], "unix://PATH"),
        (["--wyoming", "unix://gone/socket"], "cannot listen on gone/socket"),
        (["--wyoming", "tcp://127.0.0.1:0", "--host", "127.0.0.1"], "--host needs --port"),
        (["--wyoming", "tcp://127.0.0.1:0", "--speakers"], "--speakers needs --port"),
        (["--wyoming", "tcp://127.0.0.1:0", "--allow-origin", "*"], "--allow-origin needs --port"),
        (["--wyoming", "unix://socket", "--zeroconf"], "tcp:// address"),
        (["--allow-origin", "example.com"], "such as https://example.com"),
        (["--port", "0", "--end-turn"], "need --wyoming"),
    ],
)
def test_an_address_or_option_that_cannot_work_gets_one_line(stapes, arguments, complaint):
    status, _, [error] = stapes("serve", "--model", STREAMING_MODEL, *arguments)
    assert status != 0
    assert complaint in error
