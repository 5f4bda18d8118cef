"""The files that each runtime needs beside the engine, in a folder of the runtime's name."""
