"""Channel Access and PVAccess to the machine's knobs, camera and monitors."""
