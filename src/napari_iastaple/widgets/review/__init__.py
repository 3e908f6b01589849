"""The Review step: doubtful places as pictures to choose from, and tools that correct cells."""
