#include "tests/simulation/world.h"

#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {

const std::vector<Choice>& Choices() {
  const auto range = server::FromText<v1::Range>;
  static const std::vector<Choice> kChoices = {
      {{}, [](const Row&) { return true; }},
      {{range("field: 'K' option: OPTION_BT low: '1' high: '3'")},
       [](const Row& row) { return row.key >= 1 && row.key <= 3; }},
      {{range("field: 'K' sign: SIGN_EXCLUDE option: OPTION_LE low: '1'")},
       [](const Row& row) { return row.key > 1; }},
      {{range("field: 'C' low: 'ab'"), range("field: 'C' low: 'c'")},
       [](const Row& row) { return row.characteristic != "aa"; }},
      {{range("field: 'C' option: OPTION_CP low: 'a*'"),
        range("field: 'C' sign: SIGN_EXCLUDE low: 'ab'"),
        range("field: 'K' option: OPTION_NE low: '2'")},
       [](const Row& row) {
         return row.characteristic == "aa" && row.key != 2;
       }},
  };
  return kChoices;
}

}  // namespace deltaq::simulation
