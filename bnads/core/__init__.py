"""The words that every layer shares: errors, limits, features, ads and the forecast seam."""
