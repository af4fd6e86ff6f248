#pragma once

// Puts records on the wire, as rows or as columns, and reads them from it.

#include <string>
#include <vector>

#include "deltaq/v1/records.pb.h"
#include "deltaq/v1/requests.pb.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/rows.h"

namespace deltaq::simulation {

// The records by which the DataSource's process pushes `changes`.
std::vector<Record> PushedRecords(Dice& dice, const v1::DataSource& definition,
                                  const std::vector<Change>& changes);

// Adds a record that breaks one of the rules for a LUW's records.
void AddInvalidRecord(Dice& dice, std::vector<Record>& records);

// Cuts the records into messages of random sizes. About `rows_percent` of them
// have rows, and the others columns.
std::vector<v1::Records> EncodeMessages(Dice& dice,
                                        const v1::DataSource& definition,
                                        const std::vector<Record>& records,
                                        int rows_percent);

// Returns a delivered package as lines of text, such as "X,1,aa,-5".
std::vector<std::string> DecodeLines(const v1::Records& package,
                                     const v1::SourceView& view);

}  // namespace deltaq::simulation
