"""Shows a display off screen until a scan is done on it. Prints its labels, and saves a picture."""

import json
import os
import sys

from pydm import PyDMApplication
from pydm.display import load_file
from pydm.widgets import PyDMImageView, PyDMLabel, PyDMPushButton
from qtpy.QtTest import QTest

application = PyDMApplication(use_main_window=False)
display = load_file(sys.argv[1], macros={"P": "PHASESCOPE:"}, target=None)
display.show()


def texts():
    labels = display.findChildren(PyDMLabel)
    return {label.channel.removeprefix("ca://PHASESCOPE:"): label.text() for label in labels}


def wait_for(condition):
    while not condition():
        QTest.qWait(50)


(start,) = (each for each in display.findChildren(PyDMPushButton) if each.text() == "Start")
wait_for(lambda: start.isEnabled() and texts()["Ready"] == "yes")
QTest.qWait(300)
before = texts()["ScanId"]
start.click()
wait_for(lambda: texts()["ScanId"] != before and texts()["State"] in ("done", "failed"))
QTest.qWait(500)
display.grab().save(sys.argv[2])
images = [each.getImageItem().image for each in display.findChildren(PyDMImageView)]
print(json.dumps(texts() | {"images": [list(each.shape) for each in images]}), flush=True)
os._exit(0)  # Qt and Channel Access take each other down untidily.
