# Makes a wheel of a small Python package of which PyPI has only the source.
cd /work
tar -xzf /in/*.tar.gz --no-same-owner --one-top-level=source --strip-components=1
(cd source && CC=false python setup.py --quiet bdist_wheel)  # optional C extensions are left out
python /recipe/unpack.py wheel source/dist
python /recipe/finish.py wheel --no-bundle
