import pytest

from dlasplit import InputError
from dlasplit.service.config import Config
from dlasplit_workers.specs import board_spec, spec_or_object
from dlasplit_workers.ssh.address import addresses_in


@pytest.mark.parametrize(
    ("spec", "arguments"),
    [
        ("ssh://orin", ["orin"]),
        (" SSH://nvidia@orin.local:2222/ ", ["-p", "2222", "nvidia@orin.local"]),
        ("ssh://a@corp@[fe80::1%usb0]", ["a@corp@fe80::1%usb0"]),
    ],
)
def test_an_address_becomes_the_arguments_of_ssh(spec, arguments):
    assert [one.arguments() for one in addresses_in(board_spec(spec))] == [arguments]


@pytest.mark.parametrize(
    "rest", ["", "-oProxyCommand=x", "-l@h", "a b", "h;x", "h:0", "h:99999", "h/path", "h,local"]
)
def test_what_is_no_address_never_reaches_ssh(rest):
    with pytest.raises(InputError, match="no board's address"):
        spec_or_object(f"ssh://{rest}")


def test_a_password_is_refused_and_not_shown():
    with pytest.raises(InputError, match="ssh-copy-id") as raised:
        spec_or_object("ssh://nvidia:secret@orin")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("board", ["ssh://c", "ssh://a,ssh://c", "ssh://root@a", "SSH://b:22"])
def test_the_service_takes_only_the_hosts_that_its_operator_lists(board, tmp_path):
    config = Config(root=tmp_path, token="", allowed=("ssh://a", "ssh://b"))
    config.check_allowed("ssh://b,ssh://a", None)
    with pytest.raises(InputError, match="--allow"):
        config.check_allowed(board, None)
