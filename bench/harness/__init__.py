"""What every measurement shares: workers that take turns, results and their report."""
