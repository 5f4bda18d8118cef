"""What to tell the user when the agent cannot be started on a board."""

import re
import shlex

from dlasplit_workers.ssh.address import Address

# The first pattern that is found in what `ssh` said gives the cause and the fix.
_CAUSES = {
    r"REMOTE HOST IDENTIFICATION HAS CHANGED": (
        "Its host key has changed. If you have flashed the board since, run `ssh {target}`, and "
        "remove the old key with the `ssh-keygen -R` command that it prints."
    ),
    r"Host key verification failed": (
        "Its host key is not known. Run `ssh {target}` once, and accept the key if it is right."
    ),
    r"Permission denied \(|Too many authentication failures": (
        "It refuses your key, and dlasplit asks for no password. Run `ssh-copy-id {target}`, or "
        "`ssh-add` if your key has a passphrase. Check the user's name too."
    ),
    r"Could not resolve hostname": (
        "Its name is not known. Check the spelling, or give its IP address."
    ),
    r"Connection refused": (
        "Nothing listens on its ssh port. Check the port, or run `sudo systemctl start ssh` there."
    ),
    r"timed out|No route to host|Network is unreachable": (
        "It does not answer. Check that it is on, and that `ssh {target}` works."
    ),
    r"python3:.*not found|not found: python3": (
        "It has no `python3`. Run `sudo apt install python3` there."
    ),
    r"older than 3\.8": "Its Python is older than 3.8. Use JetPack 5.1 or later.",
}


def explain_refusal(address: Address, said: str) -> str:
    """Return the cause and the fix, given the standard error of `ssh`."""
    target = shlex.join(address.arguments())
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, said):
            return cause.format(target=target)
    last = " ".join(said.strip().splitlines()[-2:]).rstrip(".") or "nothing"
    return f'It did not start, and said "{last}". Check that `ssh {target} python3 -V` works.'
