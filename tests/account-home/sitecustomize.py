"""Makes the password database name $HOME as the account's home.

The Python bridge keeps a key under that home, whatever HOME says. With this directory on PYTHONPATH, a test's bridge
keeps it in the test's scratch directory.
"""

import os
import pwd

_getpwuid = pwd.getpwuid


def _with_scratch_home(uid: int) -> pwd.struct_passwd:
    entry = _getpwuid(uid)
    return pwd.struct_passwd((*entry[:5], os.environ["HOME"], *entry[6:]))


pwd.getpwuid = _with_scratch_home
