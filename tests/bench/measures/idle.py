"""What a daemon costs while nothing is written."""
