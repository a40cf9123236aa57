# What format 3 refuses, beyond the scenes of the earlier formats. A scene that no longer holds gets `until: 2` there.
{}
