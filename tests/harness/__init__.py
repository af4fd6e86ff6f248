"""What tests of the real programs share. The fixtures are in conftest.py."""
