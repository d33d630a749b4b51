"""Plans made of starts: sampling, drills and routes."""
