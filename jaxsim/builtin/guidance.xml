<?xml version="1.0"?>
<!-- Holds a heading and an altitude on any airframe, by commanding a point mass's bank and load factor. -->
<system name="guidance">
  <property> guidance/heading-deg </property>
  <property> guidance/altitude-ft </property>
  <property> guidance/engaged </property>

  <channel name="guidance">
    <summer name="guidance/heading-error">
      <input> guidance/heading-deg </input>
      <input> -attitude/psi-deg </input>
      <clipto type="cyclic"> <min> -180 </min> <max> 180 </max> </clipto>
    </summer>
    <!-- The bank angle whose turn rate removes a quarter of the heading error per second. -->
    <fcs_function name="guidance/bank">
      <function>
        <atan>
          <product>
            <p> guidance/engaged </p> <p> guidance/heading-error </p> <p> velocities/vt-fps </p>
            <v> 0.000136 </v>
          </product>
        </atan>
      </function>
      <clipto> <min> -1.1 </min> <max> 1.1 </max> </clipto>
      <output> point-mass/bank-cmd-rad </output>
    </fcs_function>
    <summer name="guidance/altitude-error">
      <input> guidance/altitude-ft </input>
      <input> -position/h-sl-ft </input>
    </summer>
    <!-- The altitude loop is critically damped, with a natural frequency of 0.3 rad/s. -->
    <fcs_function name="guidance/load-factor">
      <function>
        <quotient>
          <sum>
            <cos> <p> flight-path/gamma-rad </p> </cos>
            <product>
              <p> guidance/engaged </p>
              <difference>
                <product> <v> 0.0028 </v> <p> guidance/altitude-error </p> </product>
                <product> <v> 0.0186 </v> <p> velocities/h-dot-fps </p> </product>
              </difference>
            </product>
          </sum>
          <cos> <p> attitude/phi-rad </p> </cos>
        </quotient>
      </function>
      <clipto> <min> 0 </min> <max> 3 </max> </clipto>
      <output> point-mass/load-factor-cmd </output>
    </fcs_function>
  </channel>
</system>
