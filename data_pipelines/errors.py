"""The one exception for mistakes that a user can put right."""


class UserError(ValueError):
    """Bad input or settings. The message names the place and the cause; commands print it alone."""
