#include "object/habits.h"

enum habits habits;
