# The toolchain image. tfwheels unpacks a lock's conda-forge packages into root/ and sends that as the context,
# so nothing comes from an image registry. The sandbox engine runs the very same folder.
FROM scratch
COPY root/ /
LABEL tfwheels=""
