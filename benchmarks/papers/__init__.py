"""Do we match the two papers' figures?"""
