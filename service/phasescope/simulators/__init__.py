"""Other tracking codes, run as programs, that can stand in for the tracker."""
