/* A library with mistakes that do no harm on most MPIs. It takes two ranks. */
#pragma once

__attribute__((visibility("default"))) void sloppy_work(int rank);
