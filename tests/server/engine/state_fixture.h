#pragma once

#include "tests/server/engine/fixture.h"

namespace deltaq::server {

class StateTest : public EngineTest {
 protected:
  void SetUp() override {
    rig.limits.step_bytes = 128;
    Restart();
  }

  // The DataSource s, and the subscription dwh to its full images.
  void Create(const std::string& process, const std::string& options = "",
              const std::string& figure = "") {
    ASSERT_EQ(Apply("s", process, "keep_state: true " + options, figure),
              absl::OkStatus());
    ASSERT_TRUE(
        Subscribe("dwh", "sources { source: 's' images: IMAGE_FORM_FULL }")
            .ok());
    ASSERT_THAT(Pull("dwh"), IsEmpty());
  }

  Lines State() { return Pull("dwh", "mode: REQUEST_MODE_FULL"); }

  absl::StatusOr<v1::PushResponse> Snapshot(const Lines& lines,
                                            const std::string& options = "") {
    return Stream("s", lines, "snapshot { sources: 's' " + options + " }");
  }
};

inline Lines NumberedRows(int count) {
  Lines rows;
  for (int key = 1; key <= count; ++key) {
    rows.push_back("," + std::to_string(key) + ",a,1");
  }
  return rows;
}

}  // namespace deltaq::server
