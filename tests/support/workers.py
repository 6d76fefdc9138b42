"""Targets for supervised worker processes."""

import os
import sys


def exit_with_code(exit_code, pid_directory, channel):
    (pid_directory / str(os.getpid())).touch()
    sys.exit(exit_code)


def hang_after_heartbeat(channel):
    channel.send_heartbeat()
    channel.wait_for_shutdown()
