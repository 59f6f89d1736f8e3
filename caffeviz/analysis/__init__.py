"""What can be worked out from a finished trace: its findings and its timeline."""
