"""Draws the images from a tap on log_compress: python watch.py tcp://127.0.0.1:5555"""

import json
import sys

import matplotlib.pyplot as plt
import numpy as np
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"")
socket.connect(sys.argv[1])
figure, axes = plt.subplots()
while plt.fignum_exists(figure.number):
    while socket.poll(0):  # what came during the drawing is stale
        socket.recv_multipart()
    name, text, data = socket.recv_multipart()
    header = json.loads(text)
    image = np.frombuffer(data, header["dtype"]).reshape(header["shape"])
    x_mm, z_mm = (1e3 * np.linspace(*header["grid"][key]) for key in ("x_m", "z_m"))
    axes.clear()
    axes.pcolormesh(x_mm, z_mm, image, cmap="gray", vmin=-header["range_db"], vmax=0)
    axes.set(aspect="equal", xlabel="x (mm)", ylabel="z (mm)", ylim=(z_mm.max(), z_mm.min()))
    plt.pause(0.01)
