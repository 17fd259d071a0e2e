// Fits a sine wave against Unix timestamps, and predicts between the samples.
#include <iostream>
#include <kernridge/kernridge.hpp>

int main() {
  const Eigen::ArrayXd minutes = Eigen::ArrayXd::LinSpaced(200, 0, 40);
  const auto timestamps = [](const Eigen::ArrayXd& t) { return Eigen::VectorXd(1.7e9 + 60 * t); };

  kernridge::Options options;
  options.kernel = "rbf";
  options.gamma = 1.0 / (2 * 60 * 60);
  options.alpha = 1e-6;
  const kernridge::KernelRidge model(timestamps(minutes), minutes.sin().matrix(), options);

  const Eigen::ArrayXd between = minutes.head(199) + 0.1;
  const double error =
      (model.predict(timestamps(between)).col(0).array() - between.sin()).abs().maxCoeff();
  std::cout << "largest error: " << error << "\n";
  return error < 1e-3 ? 0 : 1;
}
