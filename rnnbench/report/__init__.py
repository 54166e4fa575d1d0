"""Everything that is shown or exported. It works from stored results and needs no framework."""
