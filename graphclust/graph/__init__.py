"""The data model (``Graph``, ``Points``, ``Keys``), conversion of user input to it, and basic graph algorithms."""
