"""From a site's field maps to an accepted bundle."""
