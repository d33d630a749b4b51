"""Another git revision of the user's repository, as a place for starts."""
