// A compile that uses `__DATE__` or `__TIME__` reads the caller's clock as a file. The value is
// then among its Lookups, so its result is served only while the clock still gives that value.
#pragma once

#include <ctime>

#include "cubind/v1/lookup.pb.h"

namespace cubind {

// In a Plan's built-in folder. They hold the macros' values without quotes, such as `Feb  9 2004`
// and `23:59:01`. The daemon makes them from the client's answer for kClockPath.
inline constexpr char kDateFile[] = "clock/date";
inline constexpr char kTimeFile[] = "clock/time";

// A Question for this path asks for the client's LocalClock. It is in no Lookup set.
inline constexpr char kClockPath[] = "/__cubind_clock";

// A folder whose mtime is the time now, plus the offset of this process's time zone.
inline v1::Lookup LocalClock() {
  const time_t now = time(nullptr);
  tzset();
  tm local{};
  localtime_r(&now, &local);
  v1::Lookup clock;
  clock.set_kind(v1::Lookup::KIND_FOLDER);
  clock.set_mtime(now + local.tm_gmtoff);
  return clock;
}

}  // namespace cubind
