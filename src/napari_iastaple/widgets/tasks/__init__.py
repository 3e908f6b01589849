"""The Tasks page: handing out rounds, and taking in the answers."""
